from pytorch_lightning import Callback
from pytorch_lightning.utilities import rank_zero_only


class KeepMilestones(Callback):
    def __init__(self, epochs):
        self.epochs = epochs

    @rank_zero_only
    def on_train_epoch_end(self, trainer, pl_module):
        if trainer.current_epoch in self.epochs:
            trainer.save_checkpoint(f"milestones/e{trainer.current_epoch}.ckpt")
