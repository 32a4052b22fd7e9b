import sys

from devherd.cli import main

sys.exit(main())
