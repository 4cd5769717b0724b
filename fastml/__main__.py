import sys

from fastml._cli import main

sys.exit(main())
