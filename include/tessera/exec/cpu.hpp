// The CPU backend.
#pragma once

#include <tessera/exec/cpu/executable.hpp>
