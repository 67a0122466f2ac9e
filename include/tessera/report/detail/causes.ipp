#include <tessera/report/detail/causes.hpp>
#include <tessera/report/detail/traffic.hpp>

namespace tessera::report::detail {
namespace causes_impl {

using tessera::detail::named_array;
using tessera::detail::traced_annotation;
using tessera::detail::transfer_cause;

inline std::string_view why_it_communicates(opcode code) noexcept {
  using enum opcode;
  switch (code) {
    case convolution:
    case reduce_window:
    case select_and_scatter: return "has windows that reach into other devices' tiles";
    case concatenate:
    case dynamic_slice:
    case dynamic_update_slice:
    case pad:
    case reshape:
    case reverse:
    case slice: return "moves elements across the borders of tiles";
    case dot: return "passes tiles around a ring while it multiplies";
    case gather:
    case scatter: return "has indices that may point into other devices' tiles";
    case sort:
    case topk: return "compares elements that lie on different devices";
    default: return "needs elements that lie on other devices";
  }
}

inline std::string_view why_it_is_partial(opcode code) noexcept {
  using enum opcode;
  switch (code) {
    case convolution:
    case dot:
    case ragged_dot:
    case reduce:
    case scaled_dot: return "reduces over a split dimension";
    case dynamic_slice:
    case gather: return "picks elements along a split dimension";
    case scatter: return "takes updates from several devices";
    case while_: return "leaves the devices' sums to be added after its last trip";
    default: return "runs on tiles";
  }
}

inline std::string_view what_it_does(opcode code) noexcept {
  using enum opcode;
  switch (code) {
    case all_gather: return "gather the tiles of ";
    case all_reduce: return "combine their parts of ";
    case reduce_scatter: return "combine their parts, and each keep a tile, of ";
    case all_to_all:
    case ragged_all_to_all: return "exchange pieces of ";
    case collective_broadcast: return "get one device's copy of ";
    case recv: return "receive an array after ";
    default: return "pass on ";
  }
}

class sentence_writer {
 public:
  sentence_writer(const transfer_cause& cause, const source_index& sources, const axis_namer& names)
      : cause_(cause), program_(sources.program()), names_(names) {}

  [[nodiscard]] text sentence() const {
    if (cause_.partial_from) {
      const bool is_own = cause_.reshard->array == named_array{*cause_.partial_from};
      return concat(name(cause_.partial_from), ' ', why_it_is_partial(program_.opcode_of(*cause_.partial_from)),
                    ", so each device has only a part of ", is_own ? text("its result") : array(), origin());
    }
    if (!cause_.reshard) {
      return concat(name(cause_.user), ' ',
                    why_it_communicates(cause_.user ? program_.opcode_of(*cause_.user) : opcode::unknown), origin());
    }
    const int rank = cause_.reshard->whole.rank();
    const text was = names_.spell(cause_.reshard->from, rank);
    const text is = names_.spell(cause_.reshard->to, rank);
    text out;
    if (cause_.wanted && cause_.wanted->array == cause_.reshard->array) {
      out << array() << " is computed as " << was << ", but must be " << is;
    } else {
      out << (cause_.user ? name(cause_.user) : text("The program's result"));
      if (!cause_.user_has_rule) out << " has no rule to be split by, and";
      if (cause_.unsplittable_dim) out << " works across dimension " << *cause_.unsplittable_dim << ", and";
      out << " needs " << array() << " as " << is << ", not " << was;
    }
    if (cause_.held && cause_.wanted) {
      return concat(out, ": the annotations of ", name(cause_.held->array), " and ", name(cause_.wanted->array),
                    " disagree, ", spelled(*cause_.held), " against ", spelled(*cause_.wanted));
    }
    if (!cause_.wanted) return concat(out, origin());
    return concat(out, "; the annotation of ", name(cause_.wanted->array), ", ", spelled(*cause_.wanted),
                  ", asks for that");
  }

 private:
  [[nodiscard]] text name(const named_array& of) const {
    return of.leaf ? concat(name(of.instruction), '{', *of.leaf, '}') : name(of.instruction);
  }

  [[nodiscard]] text name(std::optional<hlo::instruction_id> id) const {
    if (!id) return text("an op");
    return program_.name_of(*id).empty() ? text(program_.op_of(*id).name()) : concat('%', program_.name_of(*id));
  }

  [[nodiscard]] text array() const {
    return cause_.reshard->array ? name(*cause_.reshard->array) : concat("an intermediate ", cause_.reshard->whole);
  }

  [[nodiscard]] text spelled(const traced_annotation& given) const { return names_.spell(given.how, given.rank); }

  [[nodiscard]] text origin() const {
    if (!cause_.held) return {};
    return concat("; that stems from the annotation of ", name(cause_.held->array), ", ", spelled(*cause_.held));
  }

  const transfer_cause& cause_;
  const hlo::module& program_;
  const axis_namer& names_;
};

}  // namespace causes_impl

void describe_cause(collective& out, std::span<const tessera::detail::transfer_cause> causes,
                    const source_index& sources, const axis_namer& names) {
  const tessera::detail::transfer_cause& first = causes[0];
  text sentence = causes_impl::sentence_writer(first, sources, names).sentence();
  if (first.reshard && first.reshard->step_count > 1)
    sentence << " (step " << first.reshard->step << " of " << first.reshard->step_count << ')';
  if (causes.size() > 1)
    sentence << "; " << causes.size() - 1 << (causes.size() == 2 ? " more small array goes" : " more small arrays go")
             << " with it";
  out.cause = concat(sentence, '.').view();
  if (first.partial_from) out.source = sources(first.partial_from);
  for (const auto* given : {&first.held, &first.wanted}) {
    if (*given) out.annotations.push_back({sources((*given)->array.instruction), (*given)->how});
  }
  if (first.reshard) out.change = {first.reshard->whole, first.reshard->from, first.reshard->to};
}

std::string written_cause(const hlo::module& program, hlo::instruction_id id, const user_table& users) {
  const auto operands = program.operands(id);
  const std::optional<opcode> code = transfer_of(program.opcode_of(id));
  if (!code || operands.empty())
    return std::string(concat("It stands in for the program's own %", program.name_of(id), '.').view());
  const std::string_view operand = program.name_of(operands[0]);
  text out = concat("The program itself has the devices ", causes_impl::what_it_does(*code),
                    operand.empty() ? text("an array") : concat('%', operand));
  if (operands.size() > 1 && code != opcode::ragged_all_to_all) out << " and " << operands.size() - 1 << " more";
  std::optional<hlo::instruction_id> user = users[index_of(id)];
  while (user &&
         (program.op_of(*user).name().ends_with("-done") || program.opcode_of(*user) == opcode::get_tuple_element)) {
    user = users[index_of(*user)];
  }
  if (user && !program.name_of(*user).empty()) out << " for %" << program.name_of(*user);
  return std::string(concat(out, '.').view());
}

}  // namespace tessera::report::detail
