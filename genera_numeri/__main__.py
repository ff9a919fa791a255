"""`python -m genera_numeri`."""

import sys

from genera_numeri.cli import main

sys.exit(main())
