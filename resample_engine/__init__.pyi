from .errors import InputError as InputError
from .errors import ReplicateError as ReplicateError
from .errors import RunError as RunError
