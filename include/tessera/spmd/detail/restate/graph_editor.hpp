// Gives values of a propagated graph new definitions, written as terms (ir/term.hpp).
//
//   edits.work_for(id);                                        the node of y = gather(x, ...)
//   edits.redefine(y, slice(edits.take(x), 0, {2, 6}));
//
// The graph stays as it is until `apply`, so what is found out about it holds throughout. A value keeps its id, its
// annotation and its users. Nodes that nothing needs any more are dropped.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <tessera/ir/term.hpp>
#include <tessera/spmd/detail/graph/graph.hpp>

namespace tessera::detail {

enum class draft_id : std::uint32_t {};

class graph_editor : public terms::term_source<graph_editor, draft_id> {
 public:
  explicit graph_editor(graph& propagated) : flat(propagated) {}

  graph& flat;

  /// Whether the node is a plain op with one result, for which others may stand.
  [[nodiscard]] bool may_replace(const node& at) const noexcept;

  /// New ops go before this node from now on, and have its name and place.
  void work_for(node_id id) noexcept { anchor_ = id; }

  /// A value of the graph.
  term take(value_id id);

  term make(const op& operation, std::span<const value> operands, const shape& result);
  term make(const op& operation, std::initializer_list<value> operands, const shape& result) {
    return make(operation, std::span(operands), result);
  }
  [[nodiscard]] const shape& shape_of(value id) const noexcept { return drafts_[hlo::index_of(id)].type; }

  /// The node's own op, with its callees and attributes, on other operands. With an op, that takes its place.
  term restate(std::span<const value> operands, const shape& result, std::optional<op> operation = {});

  /// A concatenation of these segments of one array.
  term join(term array, int dim, std::span<const segment> segments);

  /// An array from before the loop, as a new input of its body that lies as `where` says.
  /// Requires: new ops now go into that body.
  term bring_into(node_id loop, term outside, placement_id where);

  /// Requires: the value is the result of the node that new ops go before.
  void redefine(value_id id, term made);

  /// Tells propagation to split the value so.
  void suggest(value_id id, placement_id where) { suggestions_.push_back({id, where}); }

  [[nodiscard]] bool empty() const noexcept { return definitions_.empty() && suggestions_.empty(); }

  /// The edited graph, whose source has the new ops too. New nodes come after all others by id, and have no rules.
  [[nodiscard]] graph apply() &&;

 private:
  class applier;

  struct draft {
    shape type;
    std::optional<value_id> existing;
    node_id anchor{};
    std::optional<op> operation;  // Without one, it is the anchor's own instruction.
    bool is_like_anchor = false;  // Whether it has the callees and all attributes of that.
    small_vector<draft_id, 3> operands;
    std::vector<segment> segments;
    std::optional<node_id> loop;  // If it is an input of that.
    placement_id where{};
  };

  struct definition {
    value_id id;
    draft_id last;
  };

  struct suggestion {
    value_id id;
    placement_id where;
  };

  term add(draft made);

  node_id anchor_{};
  std::deque<draft> drafts_;  // References to their shapes stay valid.
  std::vector<definition> definitions_;
  std::vector<suggestion> suggestions_;
};

using draft_term = graph_editor::term;

}  // namespace tessera::detail
