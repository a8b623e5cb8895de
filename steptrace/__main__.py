import os
import sys

if sys.path[0] in ("", os.getcwd()):  # A script's folder may hold a module with a standard one's name.
    sys.path.append(sys.path.pop(0))

from steptrace.cli.main import main

sys.exit(main())
