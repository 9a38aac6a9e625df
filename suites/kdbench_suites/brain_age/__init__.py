"""Brain age from T1-weighted MRI."""
