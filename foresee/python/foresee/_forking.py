"""Locks that no forked child finds held, since the thread that would release one does not exist there."""

import os
import threading
import weakref

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
# Keeps a new lock from being made and taken while a fork waits for the others.
_registry = threading.RLock()
_held: "list[threading.RLock]" = []


def new_lock() -> "threading.RLock":
    """A lock that a fork waits for."""
    lock = threading.RLock()
    with _registry:
        _locks.add(lock)
    return lock


def _acquire_all() -> None:
    _registry.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _registry.release()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
