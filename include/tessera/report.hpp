// What a partitioned program sends, computes twice and holds, and why.
#pragma once

#include <tessera/report/advice.hpp>
#include <tessera/report/explain.hpp>
#include <tessera/report/memory.hpp>
#include <tessera/report/meshes.hpp>
#include <tessera/report/source_op.hpp>
#include <tessera/report/time.hpp>
