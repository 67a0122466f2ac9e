// What all backends share.
#pragma once

#include <tessera/exec/custom_kernels.hpp>
