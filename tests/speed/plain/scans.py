"""Raw scans to MNI space with deepbet and ANTsPy's defaults, one on each core at a time."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np


@cache
def tools():
    import ants
    from deepbet import BrainExtraction
    from nilearn.datasets import load_mni152_brain_mask, load_mni152_template

    template, outline = (
        ants.from_nibabel_nifti(load(resolution=2))
        for load in (load_mni152_template, load_mni152_brain_mask)
    )
    return ants, BrainExtraction(no_gpu=True), template, outline.numpy() > 0.5


def prepare(folder, file):
    """Gives the Dice of its outline with the template's."""
    ants, stripper, template, outline = tools()
    brain, mask = (ants.from_nibabel_nifti(image) for image in stripper.run(file)[:2])
    brain = ants.n4_bias_field_correction(brain, mask)
    prefix = str(Path(folder, Path(file).name))
    found = ants.registration(template, brain, "Affine", outprefix=prefix)
    inside = ants.apply_transforms(template, mask, found["fwdtransforms"]).numpy() >= 0.5
    volume = found["warpedmovout"].numpy()
    np.save(prefix, inside * (volume - volume[inside].mean()) / volume[inside].std())
    return 2 * (inside & outline).sum() / (inside.sum() + outline.sum())


if __name__ == "__main__":
    os.environ.update(ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS="1", OMP_NUM_THREADS="1")
    files = sys.argv[2:]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn")) as pool:
        print(np.mean(list(pool.map(prepare, [sys.argv[1]] * len(files), files))))
