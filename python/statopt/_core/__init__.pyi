# The extension module's stubs, a file per area.
from ._composite import *  # noqa: F403
from ._cubic import *  # noqa: F403
from ._distributed import *  # noqa: F403
from ._erm import *  # noqa: F403
from ._run import *  # noqa: F403
from ._stats import *  # noqa: F403
from ._training import *  # noqa: F403

__version__: str
