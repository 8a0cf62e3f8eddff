"""Colours that stay apart for colour-blind readers, shared by the plots and the pages.

The hues are Okabe and Ito's. Lines also differ in their dashes, so none depends on colour alone.
"""

BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PINK, SKY = "#cc79a7", "#56b4e9"
INK, MUTED, RULE = "#1c2733", "#5a6775", "#dde2e8"

SERIES = (BLUE, RED, GREEN, ORANGE, PINK, SKY, INK)
