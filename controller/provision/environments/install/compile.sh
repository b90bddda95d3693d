# shellcheck shell=bash
use_compilers
each_build build_wheel
