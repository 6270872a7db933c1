from jcs.cli import main

raise SystemExit(main())
