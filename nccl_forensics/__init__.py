"""Names the lagging rank and the likely cause of a hung or dead PyTorch multi-GPU job.

The names below are the whole public interface.
"""

from .api import Report, analyze, analyze_text, triage
from .api import load_ipython_extension as load_ipython_extension
from .diagnosis import Evidence, Location, Verdict
from .reading import InputError

__all__ = ["Evidence", "InputError", "Location", "Report", "Verdict", "analyze", "analyze_text", "triage"]
