import sys

from wavefold.cli import main

sys.exit(main())
