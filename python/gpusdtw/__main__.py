import sys

from gpusdtw.command import main

sys.exit(main())
