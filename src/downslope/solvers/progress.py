"""The progress bar's names, for modules that import them from here."""

from downslope.progress import ProgressBar, report, report_still_going

__all__ = ["ProgressBar", "report", "report_still_going"]
