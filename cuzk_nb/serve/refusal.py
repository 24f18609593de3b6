"""The error that ends a call with a gRPC status, and not with a failed job."""

from grpc import StatusCode

from cuzk_nb.errors import CuzkError


class Refusal(CuzkError):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code
