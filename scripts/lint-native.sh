#!/bin/sh
# Compiles our own C and C++ with warnings as errors.
#   scripts/lint-native.sh LIBTORCH_FOLDER      (`torchleak torch install` prints one)
set -eu
include=${1:?give a libtorch folder}/include
cd "$(dirname "$0")/../src/native/c"
set -- -Wall -Wextra -Wshadow -Werror -O2 -fPIC -c -o /dev/null
"${CXX:-c++}" "$@" -DTL_WITH_CUDA -x c counter.c
for source in probe.cpp injected/probe.cpp; do
    "${CXX:-c++}" "$@" -std=c++20 -DTL_WITH_CUDA -DGLOG_USE_GLOG_EXPORT \
        -isystem "$include" -isystem "$include/torch/csrc/api/include" "$source"
done
"${CXX:-c++}" "$@" -x c injected/counter.c
for source in ../../../tests/gpu/*.c ../../../tests/programs/*.c ../../../tests/corpus/cpp/*.c; do
    "${CXX:-c++}" "$@" -DRUNTIME_VERSION=13000 -fno-builtin -x c "$source"
done
