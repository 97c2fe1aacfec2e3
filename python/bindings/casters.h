#pragma once

// Python's forms of the C++ API's arguments.

#include <troupe/cells.h>

#include "api/access.h"
#include "python/bindings/arrays.h"
#include "python/bindings/choices.h"

namespace troupe::python {

/// In place of the caller's line, which translate_errors finds out only if it is needed.
inline constexpr api::Where kHere{};

/// In Python nothing ends a graph's life but the end of its last expression.
struct OpenGraph : api::Graph {
  using api::Graph::Graph;
  OpenGraph(OpenGraph&&) = delete;
  ~OpenGraph() { api::detail::Access::leave_open(*this); }
};

/// Anything that NumPy makes a number, a row or a matrix of.
struct Numbers {
  std::vector<double> values;
  Index width = 0;
};

/// One id or several.
struct Ids {
  [[nodiscard]] api::Ids get() const { return many ? api::Ids(*many) : api::Ids(one); }

  Index one = 0;
  std::optional<std::vector<Index>> many;
};

inline api::Activation activation_named(std::string_view name) {
  return choose<api::Activation>("activation", name,
                                 {"identity", "sigmoid", "tanh", "relu", "elu", "hard_sigmoid"});
}

inline api::Placement placement_named(std::string_view name) {
  return choose<api::Placement>("placement", name, {"auto", "replicated", "sharded", "server"});
}

}  // namespace troupe::python

// NOLINTBEGIN(readability-identifier-naming): nanobind fixes these names.
namespace nanobind::detail {

template <>
struct type_caster<troupe::api::Operand> {
  using Value = troupe::api::Operand;
  using OfExpr = make_caster<troupe::api::Expr>;
  using OfParameter = make_caster<troupe::api::Parameter>;
  static constexpr auto Name = union_name(OfExpr::Name, OfParameter::Name);
  template <class T>
  using Cast = Value;
  template <class T>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    if (source.is_none()) return false;
    is_expr = expr.from_python(source, flags, cleanup);
    return is_expr || parameter.from_python(source, flags, cleanup);
  }

  explicit operator Value() {
    return is_expr ? Value(static_cast<troupe::api::Expr&>(expr), troupe::python::kHere)
                   : Value(static_cast<troupe::api::Parameter&>(parameter), troupe::python::kHere);
  }

  OfExpr expr;
  OfParameter parameter;
  bool is_expr = false;
};

template <>
struct type_caster<troupe::python::Ids> {
  NB_TYPE_CASTER(troupe::python::Ids,
                 const_name("int | numpy.integer | collections.abc.Sequence[int] | numpy.ndarray"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (PyLong_Check(source.ptr()) || PySequence_Check(source.ptr()) == 0) {
      return to_id(source, value.one);
    }
    try {
      if (isinstance<str>(source) || isinstance<bytes>(source)) return false;
      std::vector<troupe::Index>& ids = value.many.emplace();
      for (const handle id : source) {
        if (!to_id(id, ids.emplace_back())) return false;
      }
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  /// As an index of a list is read, so that 1.5 is none.
  static bool to_id(handle source, troupe::Index& id) {
    id = PyNumber_AsSsize_t(source.ptr(), PyExc_OverflowError);
    if (id != -1 || PyErr_Occurred() == nullptr) return true;
    PyErr_Clear();
    return false;
  }
};

template <>
struct type_caster<troupe::python::Numbers> {
  NB_TYPE_CASTER(troupe::python::Numbers, const_name("ArrayLike"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      const object to_array = module_::import_("numpy").attr("ascontiguousarray");
      if (source.is_none()) return false;
      const auto array = cast<ndarray<const double, c_contig>>(to_array(source, "float64"));
      if (array.ndim() > 2) return false;
      value = {{array.data(), array.data() + array.size()},
               static_cast<troupe::Index>(array.shape(array.ndim() - 1))};
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
