"""`python -m downslope` is the `downslope` command."""

import sys

from downslope.cli import main

sys.exit(main())
