// Finds shardings and a mesh for a program that has none, or few.
#pragma once

#include <tessera/search/adapt.hpp>
#include <tessera/search/search.hpp>
#include <tessera/search/solver.hpp>
