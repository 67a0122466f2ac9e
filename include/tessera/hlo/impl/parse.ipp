// A module repeats a few shapes, ops and shardings many times. The parser finds where such a text ends, looks it up,
// and reads it only the first time.
#include <algorithm>
#include <array>

#include <tessera/hlo/detail/infer.hpp>
#include <tessera/hlo/detail/text_map.hpp>
#include <tessera/hlo/detail/value_text.hpp>
#include <tessera/hlo/parse.hpp>

namespace tessera::hlo {
namespace detail::parsing {

inline opcode opcode_named(std::string_view name) {
  const auto* const found = std::ranges::find(tessera::detail::opcode_names, name);
  return static_cast<opcode>(std::min<std::ptrdiff_t>(found - tessera::detail::opcode_names.begin(), opcode_count - 1));
}

class parser {
 public:
  explicit parser(std::string_view source) : in_(source) {
    constexpr std::size_t typical_line = 64;
    program_.reserve(std::min<std::size_t>(source.size() / typical_line, 1 << 16));
  }

  result<module> read_module() && {
    if (in_.take_keyword("HloModule")) TESSERA_TRY(read_header());
    TESSERA_TRY(read_stack_frame_tables());
    do {
      TESSERA_TRY(read_computation());
    } while (!in_.at_end());
    return std::move(program_);
  }

 private:
  template <class... Pieces>
  error error_at(std::string_view piece, const Pieces&... message) const {
    return invalid_input(message...).at(in_.place_of(piece));
  }

  /// Most values are one piece, but a few have spaces or commas between their pieces.
  result<std::string_view> read_attribute_value(std::string_view name) {
    const std::size_t start = in_.offset();
    TESSERA_TRY_ASSIGN(std::string_view piece, in_.read_value());
    if (name == "replica_groups") {
      while (piece.starts_with("mesh") || piece.starts_with("device_ids") || piece == "<=" || in_.peek() == '<') {
        if (piece.ends_with('}')) break;
        in_.take(',');
        TESSERA_TRY_ASSIGN(piece, in_.read_value());
      }
    } else if (name == "literal" && !piece.starts_with('(')) {
      TESSERA_TRY(in_.read_value());  // The first piece was its shape.
    }
    return in_.text_since(start);
  }

  /// Fills attributes_ from `, name=value, ...`.
  result<void> read_attributes() {
    constexpr std::size_t most = 256;
    attributes_.clear();
    while (in_.take(',')) {
      const std::string_view name = in_.take_name();
      if (name.empty()) return in_.expected("the name of an attribute");
      if (find_attribute(attributes_, name)) return error_at(name, "the attribute ", name, " is given twice");
      if (attributes_.size() == most)
        return unsupported("there are more than ", most, " attributes").at(in_.place_of(name));
      TESSERA_TRY(in_.expect('='));
      TESSERA_TRY_ASSIGN(const std::string_view value, read_attribute_value(name));
      attributes_.push_back({name, value});
    }
    return {};
  }

  result<void> read_header() {
    module_header& header = program_.header;
    TESSERA_TRY_ASSIGN(header.name, in_.read_name("the module"));
    TESSERA_TRY(read_attributes());
    for (const auto [name, value] : attributes_) {
      if (name == "num_partitions" || name == "replica_count") {
        TESSERA_TRY(read_piece(in_, value, name == "num_partitions" ? header.num_partitions : header.replica_count));
      } else if (name == "entry_computation_layout") {
        TESSERA_TRY(read_piece(in_, value, header.entry_computation_layout.emplace()));
      } else {
        program_.add_raw_attribute({name, value});
      }
    }
    return {};
  }

  result<void> read_stack_frame_tables() {
    const std::size_t start = in_.offset();
    for (const std::string_view title : {"FileNames", "FunctionNames", "FileLocations", "StackFrames"}) {
      reader table = in_;
      if (!table.take_keyword(title) || table.peek() == '{' || table.peek() == '(') continue;
      in_ = table;
      for (int row = 0; in_.at_number();) {
        TESSERA_TRY(in_.read_number(row));
        TESSERA_TRY(in_.read_value());
      }
    }
    if (in_.offset() == start) return {};
    std::erase(program_.header.stack_frame_tables = in_.text_since(start), '\r');
    return {};
  }

  result<void> read_computation() {
    const bool is_entry = in_.take_keyword("ENTRY");
    TESSERA_TRY_ASSIGN(const std::string_view name, in_.read_name("a computation"));
    if (computations_[name]) return error_at(name, "there is already a computation named %", name);
    if (is_entry && has_entry_) return error_at(name, "%", name, " is a second ENTRY computation");
    std::optional<signature> stated;
    if (in_.peek() == '(') {
      TESSERA_TRY_ASSIGN(stated, read_signature(in_));
    }
    TESSERA_TRY(in_.expect('{'));
    if (in_.peek() == '}') return error_at(name, "the computation %", name, " is empty");

    current_ = program_.add_computation(name);
    has_root_ = false;
    values_.clear();
    while (!in_.take('}')) TESSERA_TRY(read_instruction());
    if (const shape& root = program_.shape_of(program_.root(current_)); stated && !compatible(stated->result, root)) {
      return error_at(name, "%", name, " is said to return ", stated->result, " but its root is ", root);
    }
    TESSERA_TRY(read_attributes());
    for (const raw_attribute& attribute : attributes_) program_.add_raw_attribute(current_, attribute);

    computations_[name] = current_;
    if (!has_entry_) program_.set_entry(current_);
    has_entry_ = has_entry_ || is_entry;
    return {};
  }

  [[nodiscard]] bool at_shape() const noexcept {
    return in_.peek() == '(' || in_.rest().substr(in_.peek_name().size()).starts_with('[');
  }

  result<shape_id> read_shape_id() {
    const std::string_view ahead = in_.rest();
    const std::string_view key =
        ahead.substr(0, ahead.starts_with('(') ? end_of_brackets(ahead, 0) : end_of_word(ahead));
    std::optional<shape_id>& known = shapes_[key];
    if (known) {
      reader after = in_;
      after.take_bytes(key.size());
      if (after.peek() != '{') {  // A space may come before the layout.
        in_ = after;
        return *known;
      }
    }
    const std::size_t start = in_.offset();
    TESSERA_TRY_ASSIGN(const shape found, read_shape(in_));
    const shape_id id = program_.intern(found);
    if (in_.text_since(start).size() == key.size()) known = id;
    return id;
  }

  result<instruction_id> read_operand() {
    std::optional<shape_id> stated;
    if (in_.peek() != '%' && at_shape()) {
      TESSERA_TRY_ASSIGN(stated, read_shape_id());
    }
    TESSERA_TRY_ASSIGN(const std::string_view name, in_.read_name("an operand"));
    const std::optional<instruction_id> operand = values_[name];
    if (!operand) {
      return error_at(name, "%", name, " is not defined")
          .with_note("an operand must come earlier in the same computation");
    }
    if (stated && *stated != program_.shape_id_of(*operand) &&
        !compatible(program_[*stated], program_.shape_of(*operand))) {
      return error_at(name, "%", name, " is ", program_.shape_of(*operand), ", not ", program_[*stated]);
    }
    return *operand;
  }

  result<void> read_operands() {
    return in_.read_list('(', ')', [&]() -> result<void> {
      TESSERA_TRY_ASSIGN(const instruction_id operand, read_operand());
      operands_.push_back(operand);
      return {};
    });
  }

  result<op_id> read_parameter_number() {
    parameter_op parameter;
    TESSERA_TRY(in_.expect('('));
    TESSERA_TRY(in_.read_number(parameter.number));
    TESSERA_TRY(in_.expect(')'));
    key_.assign(1, '#').append(concat(parameter.number).view());
    std::optional<op_id>& known = op_for_key();
    if (!known) known = program_.intern(parameter);
    return *known;
  }

  result<op_id> read_constant(const shape& type) {
    TESSERA_TRY(in_.expect('('));
    TESSERA_TRY_ASSIGN(constant_op constant, read_literal(in_, type));
    TESSERA_TRY(in_.expect(')'));
    return program_.intern(std::move(constant));
  }

  std::optional<op_id>& op_for_key() {
    return ops_.find_or_add(key_, [&](std::string_view key) { return keys_.store(key); });
  }

  /// The op that op_attributes_ spell.
  result<op_id> find_op(opcode code, std::string_view name) {
    key_.assign(name);
    for (const raw_attribute& attribute : op_attributes_) {
      ((key_ += ',') += attribute.name) += '=';
      key_ += attribute.value;
    }
    std::optional<op_id>& known = op_for_key();
    if (known) return *known;
    result<op> made = code == opcode::unknown ? op(unknown_op{std::string(name)}) : read_op(code, op_attributes_, in_);
    if (!made) return std::move(made).error().or_at(in_.place_of(name));
    return *(known = program_.intern(*made));
  }

  result<sharding_id> find_sharding(std::string_view piece) {
    std::optional<sharding_id>& known = shardings_[piece];
    if (known) return *known;
    sharding made;
    TESSERA_TRY(read_piece(in_, piece, made));
    return *(known = program_.intern(made));
  }

  /// Resolves `name` or `{name, ...}` and appends the handles.
  template <class Id>
  result<void> resolve(std::string_view piece, text_map<Id>& scope, std::string_view what, std::vector<Id>& found) {
    reader in(piece);
    const auto read_one = [&]() -> result<void> {
      TESSERA_TRY_ASSIGN(const std::string_view name, in.read_name(what));
      const std::optional<Id> id = scope[name];
      if (!id)
        return invalid_input("%", name, " is not defined")
            .at(in.place_of(name))
            .with_note(what, " must come before its use");
      found.push_back(*id);
      return {};
    };
    result<void> outcome = in.peek() == '{' ? in.read_list('{', '}', read_one) : read_one();
    if (outcome) outcome = in.expect_end();
    return outcome ? outcome : std::move(outcome).error().shifted_by(in_.place_of(piece).offset);
  }

  result<void> read_callees(opcode code, const raw_attribute& attribute, int slot) {
    const callee_spelling spelling =
        spelling_of_callees(code, operands_.empty() ? nullptr : &program_.shape_of(operands_[0]));
    const bool is_open = code == opcode::unknown || (code == opcode::custom_call && attribute.name == "to_apply");
    if (!is_open && attribute.name != (slot == 0 ? spelling.first : spelling.second)) {
      return error_at(attribute.name, "this ", code, " has no attribute ", attribute.name);
    }
    if (code == opcode::unknown) raw_attributes_.push_back(attribute);  // Only its text says how to print it.
    const std::size_t earlier = callees_.size();
    TESSERA_TRY(resolve(attribute.value, computations_, "a computation", callees_));
    if (code != opcode::unknown && slot == 0) std::ranges::rotate(callees_, callees_.begin() + earlier);
    return {};
  }

  /// Sorts attributes_ into the op's own, its callees, its sharding and the rest.
  result<void> sort_attributes(opcode code, instruction_spec& spec) {
    for (const raw_attribute& attribute : attributes_) {
      if (attribute.name == "sharding") {
        TESSERA_TRY_ASSIGN(spec.sharding, find_sharding(attribute.value));
        spec.sharding_place = in_.place_of(attribute.value);
      } else if (has_attribute(code, attribute.name)) {
        op_attributes_.push_back(attribute);
      } else if (const std::optional<int> slot = callee_slot(attribute.name)) {
        TESSERA_TRY(read_callees(code, attribute, *slot));
      } else {
        if (std::vector<instruction_id> earlier; attribute.name == "control-predecessors") {
          TESSERA_TRY(resolve(attribute.value, values_, "an instruction", earlier));
        }
        raw_attributes_.push_back(attribute);
      }
    }
    return {};
  }

  /// Reads from the opcode to the end of the instruction.
  result<void> read_operation(instruction_spec& spec, const shape* stated) {
    const std::string_view name = in_.peek_name();
    if (name.empty()) return in_.expected("an opcode");
    in_.take_bytes(name.size());
    std::optional<opcode>& known = opcodes_[name];
    if (!known) known = opcode_named(name);
    const opcode code = *known;

    operands_.clear();
    callees_.clear();
    op_attributes_.clear();
    raw_attributes_.clear();
    if (code == opcode::parameter) {
      TESSERA_TRY_ASSIGN(spec.op, read_parameter_number());
    } else if (code == opcode::constant) {
      if (stated == nullptr) return error_at(name, "a constant needs a shape");
      TESSERA_TRY_ASSIGN(spec.op, read_constant(*stated));
    } else {
      TESSERA_TRY(read_operands());
    }
    TESSERA_TRY(read_attributes());
    TESSERA_TRY(sort_attributes(code, spec));
    if (code != opcode::parameter && code != opcode::constant) {
      TESSERA_TRY_ASSIGN(spec.op, find_op(code, name));
    }
    spec.operands = operands_;
    spec.callees = callees_;
    spec.raw_attributes = raw_attributes_;
    return {};
  }

  result<shape> infer_omitted_shape(const op& operation) {
    // Tuples of tuples could double in size with every short line.
    const auto is_tuple = [&](instruction_id operand) { return program_.shape_of(operand).is_tuple(); };
    if (operation.code() != opcode::get_tuple_element && std::ranges::any_of(operands_, is_tuple)) {
      return unsupported("the shape is left out, but an operand is a tuple").with_note("write it after the '='");
    }
    return inferrer_.infer(program_, operation, operands_, callees_, nullptr);
  }

  result<void> read_instruction() {
    const bool is_root = in_.take_keyword("ROOT");
    instruction_spec spec;
    TESSERA_TRY_ASSIGN(spec.name, in_.read_name("an instruction"));
    spec.place = in_.place_of(spec.name);
    if (is_root && std::exchange(has_root_, true)) return error_at(spec.name, "%", spec.name, " is a second ROOT");
    TESSERA_TRY(in_.expect('='));

    const std::string_view word = in_.peek_name();
    if (word.empty() || !in_.rest().substr(word.size()).starts_with('(')) {
      TESSERA_TRY_ASSIGN(spec.shape, read_shape_id());
      TESSERA_TRY(read_operation(spec, &program_[spec.shape]));
    } else {
      TESSERA_TRY(read_operation(spec, nullptr));
      result<shape> inferred = infer_omitted_shape(program_[spec.op]);
      if (!inferred) return std::move(inferred).error().at(spec.place);
      spec.shape = program_.intern(*inferred);
    }

    std::optional<instruction_id>& defined = values_[spec.name];
    if (defined) return error_at(spec.name, "there is already an instruction named %", spec.name);
    defined = program_.append(current_, spec);
    if (is_root) program_.set_root(current_, *defined);
    return {};
  }

  reader in_;
  module program_;
  inferrer inferrer_;
  computation_id current_{};
  bool has_entry_ = false;
  bool has_root_ = false;

  text_map<computation_id> computations_;
  text_map<instruction_id> values_;  // Of the current computation.
  text_map<opcode> opcodes_;
  text_map<op_id> ops_;
  text_map<shape_id> shapes_;
  text_map<sharding_id> shardings_;
  text_arena keys_;

  // Of the current instruction, kept for their capacity.
  std::string key_;
  std::vector<raw_attribute> attributes_;
  std::vector<raw_attribute> op_attributes_;
  std::vector<raw_attribute> raw_attributes_;
  std::vector<instruction_id> operands_;
  std::vector<computation_id> callees_;
};

}  // namespace detail::parsing

result<module> parse(std::string_view source) {
  std::string storage;
  TESSERA_TRY_ASSIGN(const std::string_view cleaned, detail::clean_source(source, storage));
  return detail::parsing::parser(cleaned).read_module();
}

}  // namespace tessera::hlo
