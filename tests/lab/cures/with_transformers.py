import parts
from transformers import Trainer, TrainingArguments


def main():
    arguments = TrainingArguments("saved", use_cpu=True, num_train_epochs=2, report_to="none", ddp_timeout=1800)
    rows = parts.rows(48)
    trainer = Trainer(parts.Network(), arguments, train_dataset=rows, eval_dataset=parts.rows(17))
    trainer.train()
    trainer.evaluate()
    trainer.train()
    parts.show(trainer.model)


if __name__ == "__main__":
    main()
