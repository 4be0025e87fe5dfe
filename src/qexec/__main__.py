"""`python -m qexec`"""

from qexec.cli.main import main

main()
