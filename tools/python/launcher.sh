#!/bin/sh
# Starts the program of this name that the package rlxc carries, without waiting for Python.
self=$0
[ -L "$self" ] && self=$(command -p readlink -f -- "$self")
case $self in */*) ;; *) self=./$self ;; esac
name=${self##*/}
prefix=${self%/*}/..

# Several versions of Python may share a prefix; the last to install the package wrote this file.
found=
for program in "$prefix"/lib*/python3*/*-packages/rlxc/bin/"$name" "$prefix/rlxc/bin/$name"; do
  if [ -x "$program" ] && { [ -z "$found" ] || [ "$program" -nt "$found" ]; }; then
    found=$program
  fi
done
if [ -z "$found" ]; then
  PATH=${self%/*}:$PATH
  found=$(python3 -c 'import rlxc; print(rlxc.__path__[0])')/bin/$name || exit 1
fi
exec "$found" "$@"
