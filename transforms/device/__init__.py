"""CUDA-Q's device calls: the caller's side, and the provider's."""

from .calls import DeviceCall
from .pointers import ResolveDevicePtr

__all__ = ["DeviceCall", "ResolveDevicePtr"]
