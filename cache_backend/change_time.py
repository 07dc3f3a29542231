"""A file's change time, which copying tools cannot set back as they do its modification time."""

import ctypes
import os
import sys

if sys.platform == "win32":
    from ctypes import wintypes

    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _BASIC_INFO = 0x80, 7, 3, 0
    _TICKS_BEFORE_1970 = 116_444_736 * 10**9
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.restype = ctypes.c_ssize_t

    def change_time(path: str, status: os.stat_result) -> int:
        """In nanoseconds. On Windows, `st_ctime` is the time of creation instead."""
        opened = _kernel.CreateFileW(
            path, _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, 0, None
        )
        if opened == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        # FILE_BASIC_INFO: created, accessed, written, changed, attributes.
        handle, info = wintypes.HANDLE(opened), (ctypes.c_int64 * 5)()
        try:
            if not _kernel.GetFileInformationByHandleEx(
                handle, _BASIC_INFO, info, ctypes.sizeof(info)
            ):
                raise ctypes.WinError(ctypes.get_last_error())
        finally:
            _kernel.CloseHandle(handle)
        if not info[3]:  # FAT keeps none
            return status.st_ctime_ns
        return (info[3] - _TICKS_BEFORE_1970) * 100

else:

    def change_time(path: str, status: os.stat_result) -> int:
        return status.st_ctime_ns
