// Arrays on the host: their files, their tiles, random ones, and their comparison.
#pragma once

#include <tessera/runtime/array.hpp>
#include <tessera/runtime/compare.hpp>
#include <tessera/runtime/distribute.hpp>
#include <tessera/runtime/npy.hpp>
#include <tessera/runtime/random.hpp>
