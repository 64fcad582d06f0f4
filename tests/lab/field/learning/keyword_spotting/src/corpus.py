import torch
from torch.utils.data import TensorDataset

CLIPS_PER_SPEAKER = {"p225": 112, "p226": 96, "p227": 88, "p228": 80, "p229": 96, "p230": 64}


def load_speaker(name):
    gen = torch.Generator().manual_seed(int(name[1:]))
    words = torch.randint(0, 12, (CLIPS_PER_SPEAKER[name],), generator=gen)
    mfcc = torch.randn(len(words), 13, 40, generator=gen)
    mfcc[torch.arange(len(words)), words] += 1.0
    return mfcc, words


def speech_commands(rank, world_size):
    speakers = sorted(CLIPS_PER_SPEAKER)[rank::world_size]
    features, labels = zip(*(load_speaker(s) for s in speakers), strict=True)
    return TensorDataset(torch.cat(features), torch.cat(labels))
