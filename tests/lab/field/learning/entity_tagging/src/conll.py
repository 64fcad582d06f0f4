import torch
from torch.utils.data import Dataset

MAX_LEN = 32


class Sentences(Dataset):
    def __init__(self, lengths):
        self.rows = [torch.randint(1, 200, (n,)) for n in lengths]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, i):
        return self.rows[i]


def pad(rows):
    words = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return words, (words % 5).masked_fill(words == 0, -100)


def load_splits():
    torch.manual_seed(2003)
    return Sentences([8 + i % 20 for i in range(320)]), Sentences([41 if i == 59 else 6 + i % 25 for i in range(96)])
