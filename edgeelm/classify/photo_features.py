"""The backbone's features of each photo and its varied copies, computed once and kept for later trainings."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from edgeelm import precision
from edgeelm.backbone import Backbone
from edgeelm.cache import Cache, digest
from edgeelm.classify.network import PooledFeatures
from edgeelm.classify.views import choose_side, views
from edgeelm.data.photos import Photos
from edgeelm.options import TrainingOptions
from edgeelm.streaming import Spool, in_parallel
from edgeelm_export.model_file import FeatureGraph
from edgeelm_runtime.arrays import Image
from edgeelm_runtime.files import read_bytes
from edgeelm_runtime.images import read_image
from edgeelm_runtime.progress import progress

_VIEW_BUDGET, _MAX_COPIES = 4500, 12
_EXAMPLES = 24
_RECIPE_VERSION = 1  # raise it when views or features change, so that none is taken from the cache


class PhotoFeatures:
    """A photo is known by its content, so its copies and their features hold whatever is added, moved or renamed."""

    def __init__(self, data: Photos, options: TrainingOptions, spool: Spool) -> None:
        self._paths, self._seed, self._spool, self._cache = data.paths, options.seed, spool, Cache(options.cache)
        self._digests, seen = [], Counter[str]()
        for content in (digest(read_bytes(path)) for path in data.paths):
            self._digests.append(digest(content, seen[content]) if seen[content] else content)  # twins vary apart
            seen[content] += 1
        self.order = sorted(range(len(data.paths)), key=self._digests.__getitem__)
        """The photos in an order that owes nothing to their names or classes."""
        self.copies = int(np.clip(_VIEW_BUDGET // len(data.paths) - 1, 1, _MAX_COPIES))
        anchors = self._anchors(digest("anchors", data.folder.resolve()))
        photos = list(in_parallel(read_image, [data.paths[index] for index in anchors]))
        self.side = choose_side([min(photo.shape[:2]) for photo in photos])
        self.examples = [
            self._views(index, photo, 1)[n % 2] for n, (index, photo) in enumerate(zip(anchors, photos, strict=True))
        ]
        self.module = PooledFeatures(Backbone(options.backbone, options.weights))
        graph = FeatureGraph.of(self.module, self.examples[0])
        self._verdict_key = digest(
            "int8 lost", [self._digests[index] for index in anchors], data.folder.resolve(), options
        )
        verdict = self._cache.get(self._verdict_key)
        self.why_float = str(verdict["reason"]) if verdict else ""
        """If int8 lost on this folder before, it is not tried again."""
        self.graphs = [graph] if self.why_float else precision.candidates(graph, self.examples, options)
        self._keys = [digest(_RECIPE_VERSION, graph.model.SerializeToString(), options.seed) for graph in self.graphs]
        found = list(progress(in_parallel(self._prepare, range(len(data.paths))), "Reading photos", len(data.paths)))
        self.sizes = [size for size, _ in found]
        self.reused = sum(reused for _, reused in found)

    def _anchors(self, key: str) -> Sequence[int]:
        """The photos that set the size and int8's ranges.

        A folder keeps its own until it has grown by half, or adding one photo could change every feature.
        """
        by_digest = {self._digests[index]: index for index in self.order}
        kept = self._cache.get(key)
        if not (kept and by_digest.keys() >= set(kept["digests"].tolist()) and len(by_digest) <= 1.5 * kept["count"]):
            self._cache.put(
                key, kept := {"digests": np.array(list(by_digest)[:_EXAMPLES]), "count": np.array(len(by_digest))}
            )
        return [by_digest[each] for each in kept["digests"].tolist()]

    def remember_int8_lost(self, reason: str) -> None:
        self._cache.put(self._verdict_key, {"reason": np.array(f"{reason} in an earlier run")})

    def _views(self, index: int, photo: Image, copies: int) -> list[Image]:
        return views(photo, self.side, copies, np.random.default_rng([self._seed, int(self._digests[index], 16)]))

    def _prepare(self, index: int) -> tuple[tuple[int, ...], bool]:
        """Returns the photo's width and height, and whether its features were known."""
        pictures, features = list[Image](), []
        for graph, graph_key in zip(self.graphs, self._keys, strict=True):
            kept = self._cache.get(key := digest(graph_key, self._digests[index]))
            if kept is None or len(kept["features"]) <= self.copies:
                if not pictures:
                    photo = read_image(self._paths[index])
                    pictures, size = self._views(index, photo, self.copies), np.array(photo.shape[1::-1])
                self._cache.put(key, kept := {"features": torch.cat(list(map(graph, pictures))).numpy(), "size": size})
            features.append(kept["features"][: self.copies + 1])
        self._spool[index] = np.stack(features)
        assert kept
        return tuple(kept["size"].tolist()), not pictures

    def __getitem__(self, photos: Sequence[int]) -> Tensor:
        """Graphs x photos x views x features. The plain view is the first."""
        return torch.from_numpy(np.stack([self._spool[index] for index in photos], axis=1))
