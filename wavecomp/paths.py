"""Where things are on disk."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
SHIPPED = _PACKAGE / "reference"
# Marks the staging folder that a build made, which is the only one that a build deletes.
STAGING_MARK = ".wavecomp-staging"


def cache_home() -> Path:
    """The folder that holds features and downloaded photos."""
    return Path(
        os.environ.get("WAVECOMP_CACHE") or platformdirs.user_cache_dir("wavecomp")
    ).expanduser()


def source_root() -> Path:
    """The folder with `notebooks/` and `book/`: inside an installed wheel, or the checkout."""
    packaged = _PACKAGE / "book" / "source"
    return packaged if packaged.is_dir() else _PACKAGE.parent
