import sys

from cuzk_nb.cli import main

sys.exit(main())
