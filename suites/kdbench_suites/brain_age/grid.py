"""The grid in MNI space that prepared scans lie on. Its axes run to the right, front and top."""

FIELD_OF_VIEW_MM = (192, 224, 192)
FULL_VOXEL_MM = 2
# Centres the template's brain, so that shifts keep it in view and a flip mirrors it about x = 0.
FIRST_VOXEL_MM = (-95.0, -128.0, -90.0)


def grid_shape(voxel_mm: float, crop_mm: float = 0) -> tuple[int, ...]:
    """96×112×96 at 2 mm, 48×56×48 at 4 mm."""
    return tuple(round((side - 2 * crop_mm) / voxel_mm) for side in FIELD_OF_VIEW_MM)
