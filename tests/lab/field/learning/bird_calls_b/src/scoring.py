from collections import Counter

import torch
import torch.distributed as dist

FAMILY = {0: "thrush", 1: "thrush", 2: "warbler", 3: "warbler", 4: "finch", 5: "finch", 6: "owl"}


@torch.inference_mode()
def per_family_recall(model, batches):
    seen, found = Counter(), Counter()
    for spec, species in batches:
        for truth, guess in zip(species.tolist(), model(spec).argmax(-1).tolist(), strict=True):
            family = FAMILY[truth]
            seen[family] += 1
            found[family] += truth == guess
    parts = [None] * dist.get_world_size()
    dist.all_gather_object(parts, (seen, found))
    seen, found = (sum(column, Counter()) for column in zip(*parts, strict=True))
    return {name: found[name] / n for name, n in seen.items()}
