"""The test bed, which lives with the tests."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from bed import Bed, BedError, Job, users_settings, why_unavailable

__all__ = ["Bed", "BedError", "Job", "users_settings", "why_unavailable"]
