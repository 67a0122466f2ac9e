// What the `tessera` command and the Python package share: their options, and the steps from a text to an answer.
#pragma once

#include <tessera/driver/annotations.hpp>
#include <tessera/driver/calibrate.hpp>
#include <tessera/driver/check.hpp>
#include <tessera/driver/explain.hpp>
#include <tessera/driver/machine.hpp>
#include <tessera/driver/option.hpp>
#include <tessera/driver/options.hpp>
#include <tessera/driver/read.hpp>
#include <tessera/driver/reshard.hpp>
#include <tessera/driver/run.hpp>
