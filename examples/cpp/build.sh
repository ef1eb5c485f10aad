#!/bin/sh
# Compiles one file against the libtorch in $LIBTORCH, which `--build` sets.
#   build.sh SOURCE OUTPUT [FLAG]...
set -eu
source=$1 output=$2
shift 2
"${CXX:-c++}" -std=c++20 -O2 "$@" "$source" -o "$output" -pthread \
    -D_GLIBCXX_USE_CXX11_ABI="${LIBTORCH_CXX11_ABI:-1}" -DGLOG_USE_GLOG_EXPORT \
    -isystem "$LIBTORCH/include" -isystem "$LIBTORCH/include/torch/csrc/api/include" \
    -L"$LIBTORCH/lib" -Wl,-rpath,"$LIBTORCH/lib" -Wl,--no-as-needed -ltorch -ltorch_cpu -lc10
