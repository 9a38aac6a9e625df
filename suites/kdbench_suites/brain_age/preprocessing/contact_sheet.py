"""Pages of thumbnails, for checking the preprocessing by eye."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from kdbench.files import atomic
from kdbench.hashing import digest

COLUMNS, ROWS = 5, 10
# A side, a front and a top view of the field, at 2 mm a pixel.
VIEWS = ((112, 96), (96, 96), (96, 112))
TILE = (sum(width for width, _ in VIEWS) + 8, 128)


@dataclass(frozen=True)
class Thumbnail:
    array: Path
    caption: str
    rejected: bool


def write_contact_sheet(thumbnails: Sequence[Thumbnail], folder: Path) -> list[Path]:
    """The pages. They are named by their content, and drawn only once."""
    key = digest([[one.array.name, one.caption, one.rejected] for one in thumbnails])
    pages: list[Path] = []
    for start in range(0, len(thumbnails), COLUMNS * ROWS):
        pages.append(folder / f"contact-sheet-{key}-{len(pages) + 1}.png")
        if not pages[-1].exists():
            with atomic(pages[-1]) as partial:
                _page(thumbnails[start : start + COLUMNS * ROWS]).save(partial, compress_level=1)
    return pages


def _page(thumbnails: Sequence[Thumbnail]) -> Image.Image:
    page = Image.new("RGB", (COLUMNS * TILE[0], -(-len(thumbnails) // COLUMNS) * TILE[1]))
    for index, thumbnail in enumerate(thumbnails):
        page.paste(_tile(thumbnail), (index % COLUMNS * TILE[0], index // COLUMNS * TILE[1]))
    return page


def _tile(thumbnail: Thumbnail) -> Image.Image:
    volume = np.load(thumbnail.array, mmap_mode="r")
    x, y, z = volume.shape
    # A little off the midline, which holds mostly fluid, and through the ventricles.
    planes = [volume[x * 27 // 50], volume[:, y // 2], volume[:, :, z * 27 // 50]]
    background = volume[0, 0, 0]
    inside = np.concatenate([plane[plane != background] for plane in planes]).astype(float)
    darkest, brightest = np.percentile(inside, [0.5, 99.5]) if len(inside) else (0, 1)
    tile, left = Image.new("RGB", TILE), 0
    for plane, size in zip(planes, VIEWS, strict=True):
        grey = np.interp(plane, [darkest, brightest], [20, 255]) * (plane != background)
        tile.paste(Image.fromarray(np.rot90(grey).astype(np.uint8)).resize(size), (left, 14))
        left += size[0]
    colour = "red" if thumbnail.rejected else "yellow"
    ImageDraw.Draw(tile).text((2, 2), thumbnail.caption[-52:], fill=colour)
    return tile
