#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include <tessera/hlo/shardy.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/ir/detail/markers.hpp>
#include <tessera/report/detail/written_annotations.hpp>
#include <tessera/runtime/donation.hpp>

namespace tessera::report::detail {
namespace written_annotations_impl {

using hlo::instruction_id;

class collector {
 public:
  explicit collector(const source_index& sources) : sources_(sources), program_(sources.program()), shardy_(program_) {}

  std::vector<written_annotation> run() && {
    for (const instruction_id id : hlo::all_instructions(program_)) {
      const sharding* const spelled = program_.sharding_of(id);
      if (program_.shape_of(id).is_array()) {
        const hlo::shardy_list& listed = shardy_[id].shardings;
        const bool is_named = listed && !listed->empty();
        if (is_named ? listed->size() == 1 : spelled != nullptr)
          add(id, {}, underlying_array(program_, id), is_named ? listed->front() : *spelled);
      } else if (const auto elements = hlo::tuple_operands(program_, id);
                 elements && spelled != nullptr && spelled->elements().size() == elements->size()) {
        for (int leaf = 0; const instruction_id element : *elements) {
          if (program_.shape_of(element).is_array())
            add(id, leaf, underlying_array(program_, element), spelled->elements()[static_cast<std::size_t>(leaf)]);
          ++leaf;
        }
      }
    }
    find_results();
    join_donated();
    std::erase_if(found_, [](const written_annotation& each) { return each.sites.empty(); });
    return std::move(found_);
  }

 private:
  void add(instruction_id id, std::optional<int> leaf, instruction_id array, const sharding& how) {
    const sharding_kind kind = how.plain_kind();
    const auto marker = tessera::detail::marker_of(program_.op_of(id));
    if ((kind != sharding_kind::tiled && kind != sharding_kind::replicated) || how.has_manual_axes() ||
        how.has_unreduced_parts() || how.group() || (marker && marker != tessera::detail::marker_kind::constraint))
      return;
    source_op source = sources_(id);
    std::size_t group = found_.size();
    if (const auto earlier = of_array_.find(array); array != id && earlier != of_array_.end()) {
      if (lie_alike(found_[earlier->second].how, how)) group = earlier->second;
    } else if (marker && !source.file.empty() &&
               program_.op_of(id).as<custom_call_op>().custom_call_target == "Sharding") {
      group =
          by_line_.try_emplace({source.file, source.line, program_.shape_id_of(id), how.hash()}, group).first->second;
    }
    if (group == found_.size()) found_.push_back({{}, &program_.shape_of(array), how});
    found_[group].sites.push_back({std::move(source), leaf});
    of_array_[array] = group;
    at_site_[{id, leaf.value_or(0)}] = group;
  }

  void find_results() {
    const instruction_id root = program_.root(program_.entry());
    const auto elements = hlo::tuple_operands(program_, root).value_or(std::span(&root, 1));
    for (int number = 0; const instruction_id element : elements) {
      auto site = at_site_.find({root, number});
      if (site == at_site_.end()) site = at_site_.find({element, 0});
      if (site != at_site_.end()) found_[of_result_[number] = site->second].result = number;
      ++number;
    }
    // The marker of a result has the metadata of the op before it, whose line has no annotation.
    for (const auto& [number, group] : of_result_) {
      source_op& first = found_[group].sites[0].source;
      const auto* const call = program_.op_of(*first.id).get_if<custom_call_op>();
      if (call != nullptr && call->custom_call_target != "Sharding")
        first = {first.name, first.opcode, first.place, {}, {}, 0, first.id};
    }
  }

  void join_donated() {
    const result<std::vector<hlo::io_alias>> aliases = aliases_with_donors(program_);
    if (!aliases) return;
    for (const hlo::io_alias& alias : *aliases) {
      const auto given = at_site_.find(
          {program_.parameters(program_.entry())[static_cast<std::size_t>(alias.parameter.parameter)], 0});
      const auto made = of_result_.find(alias.result.index.empty() ? 0 : alias.result.index[0]);
      if (given == at_site_.end() || made == of_result_.end() || given->second == made->second) continue;
      written_annotation& state = found_[given->second];
      if (!lie_alike(state.how, found_[made->second].how)) continue;
      state.result = made->first;
      for (annotation_site& site : std::exchange(found_[made->second].sites, {}))
        state.sites.push_back(std::move(site));
    }
  }

  const source_index& sources_;
  const hlo::module& program_;
  hlo::shardy_reader shardy_;
  std::vector<written_annotation> found_;
  std::unordered_map<instruction_id, std::size_t> of_array_;
  std::map<int, std::size_t> of_result_;
  std::map<std::pair<instruction_id, int>, std::size_t> at_site_;
  std::map<std::tuple<std::string, std::int64_t, hlo::shape_id, std::uint64_t>, std::size_t> by_line_;
};

}  // namespace written_annotations_impl

hlo::instruction_id underlying_array(const hlo::module& program, hlo::instruction_id id) {
  constexpr int most_steps = 4;
  for (int step = 0; step < most_steps; ++step) {
    const auto operands = program.operands(id);
    const auto* const element = program.op_of(id).get_if<get_tuple_element_op>();
    if (const auto elements = element != nullptr ? hlo::tuple_operands(program, operands[0]) : std::nullopt) {
      id = (*elements)[static_cast<std::size_t>(element->index)];
    } else if (program.opcode_of(id) == opcode::reshape &&
               program.shape_of(id).sizes == program.shape_of(operands[0]).sizes) {
      id = operands[0];
    }
  }
  return id;
}

std::vector<written_annotation> written_annotations(const source_index& sources) {
  return written_annotations_impl::collector(sources).run();
}

}  // namespace tessera::report::detail
