"""CUDA-Q's device calls: the caller's side, and the provider's."""

from .calls import DeviceCall
from .dispatch import DeviceDispatch
from .pointers import ResolveDevicePtr

__all__ = ["DeviceCall", "DeviceDispatch", "ResolveDevicePtr"]
