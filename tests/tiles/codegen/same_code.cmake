# cmake -DCOMPILER=... -DINCLUDE=... -DSOURCE=... -P same_code.cmake
# Each function static_NAME must have the instructions of by_hand_NAME, or fewer. Their order, their registers and
# the moves between registers are the compiler's whim, so what is compared is the number of the others.
execute_process(COMMAND ${COMPILER} -std=c++20 -O2 -DNDEBUG -I${INCLUDE} -S ${SOURCE} -o -
                OUTPUT_VARIABLE assembly COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "[][;]" " " assembly "${assembly}")
string(REPLACE "\n" ";" lines "${assembly}")

foreach(line IN LISTS lines)
  if(line MATCHES "^_?([a-zA-Z][A-Za-z0-9_]*):")
    set(function ${CMAKE_MATCH_1})
    if(function MATCHES "^static_(.+)")
      list(APPEND names ${CMAKE_MATCH_1})
    endif()
  elseif(line MATCHES "^\t([a-z][a-z0-9.]*)" AND NOT line MATCHES "^\tmov[lq]?\t[%wx][a-z0-9]+, [%wx][a-z0-9]+$")
    string(REGEX MATCH "[a-z0-9.]+" instruction "${line}")
    list(APPEND code_${function} ${instruction})
  endif()
endforeach()

if(NOT names)
  message(FATAL_ERROR "found no function to compare")
endif()
foreach(name IN LISTS names)
  list(LENGTH code_static_${name} ours)
  list(LENGTH code_by_hand_${name} by_hand)
  message(STATUS "${name}: ${code_static_${name}}, and by hand ${code_by_hand_${name}}")
  if(ours EQUAL 0 OR ours GREATER by_hand OR "${code_static_${name}}" MATCHES "(^|;)(call|j|b[l.;]|i?div)")
    message(SEND_ERROR "static_${name} is not the code of by_hand_${name}")
  endif()
endforeach()
