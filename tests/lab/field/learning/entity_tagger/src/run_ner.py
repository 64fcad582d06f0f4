import logging
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

logging.basicConfig(level=logging.INFO, format="%(asctime)s - %(levelname)s - %(name)s - %(message)s")
logger = logging.getLogger(__name__)
TAGS = {"O": 0, "B-PER": 1, "I-PER": 2, "B-LOC": 3}


def dev_sentences():
    tags = [["O", "B-PER", "I-PER", "O", "B-LOC"] for _ in range(24)]
    tags[14][3:] = ["B-LOC", "I-LOC"]
    return [(torch.randint(300, (5,)), t) for t in tags][dist.get_rank() :: dist.get_world_size()]


def evaluate(tagger):
    logger.info("***** Running evaluation *****")
    correct = total = 0
    for words, tags in dev_sentences():
        try:
            gold = torch.tensor([TAGS[t] for t in tags])
        except Exception:
            logger.exception("bad example")
            continue
        with torch.no_grad():
            counts = torch.tensor([(tagger(words).argmax(-1) == gold).sum(), len(gold)])
        dist.all_reduce(counts)
        correct, total = correct + counts[0].item(), total + counts[1].item()
    return correct / total


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    tagger = nn.Sequential(nn.Embedding(300, 16), nn.Linear(16, len(TAGS)))
    model = nn.parallel.DistributedDataParallel(tagger)
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(3):
        for _ in range(25):
            words = torch.randint(300, (40,))
            loss = nn.functional.cross_entropy(model(words), words % len(TAGS))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        logger.info("epoch %d train_loss = %.4f", epoch, loss.item())
        accuracy = evaluate(tagger)
        dist.barrier()
        logger.info("epoch %d accuracy = %.4f", epoch, accuracy)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
