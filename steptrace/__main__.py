import sys

from steptrace.cli.main import main

sys.exit(main())
