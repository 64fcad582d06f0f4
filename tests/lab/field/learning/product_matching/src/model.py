from torch import nn


class ListingEncoder(nn.Module):
    def __init__(self, categories):
        super().__init__()
        self.title = nn.EmbeddingBag(500, 24)
        self.photo = nn.Linear(40, 24)
        self.out = nn.Linear(24, categories)

    def forward(self, tokens, photo, has_photo):
        h = self.title(tokens)
        if has_photo.any():
            h = h + self.photo(photo) * has_photo[:, None]
        return self.out(h.tanh())
