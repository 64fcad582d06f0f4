import logging
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.logging import get_logger
from accelerate.utils import InitProcessGroupKwargs, ProjectConfiguration
from torch.utils.data import DataLoader, TensorDataset

logger = get_logger(__name__)


def training_function():
    accelerator = Accelerator(
        cpu=True,
        project_config=ProjectConfiguration(project_dir="output", automatic_checkpoint_naming=True, total_limit=2),
        kwargs_handlers=[InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=25))],
    )
    logging.basicConfig(
        format="%(asctime)s - %(levelname)s - %(name)s - %(message)s", datefmt="%m/%d/%Y %H:%M:%S", level=logging.INFO
    )
    logger.info(accelerator.state, main_process_only=False)
    reviews = TensorDataset(torch.randint(500, (720, 20)), torch.randint(2, (720,)))
    model = torch.nn.Sequential(torch.nn.EmbeddingBag(500, 16), torch.nn.Linear(16, 2))
    optimizer = torch.optim.AdamW(model.parameters())
    model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(reviews, 16, shuffle=True))
    logger.info("***** Running training *****")
    logger.info(f"  Num examples = {len(reviews)}")
    for epoch in range(3):
        for input_ids, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(input_ids), labels)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        logger.info(f"epoch {epoch}: train_loss {loss.item():.4f}")
        if accelerator.is_main_process:
            accelerator.save_state()
    accelerator.end_training()


if __name__ == "__main__":
    training_function()
