#include "reports/glossary.h"

namespace seqparity {

const Lines& glossary() {
  static const Lines terms = {
      {"conforms", "Nothing lies outside its bound, and enough was judged."},
      {"fails", "A property is broken. The findings say which, and why."},
      {"undecided", "Too little was judged to say. The reasons are at the top."},
      {"status", "Conforms, fails or undecided."},
      {"waived", "A known failure, which a waiver file accepts."},
      {"failure", "A broken property. It fails the run."},
      {"warning", "Unusual, but within the contract. It fails the run only with --strict."},
      {"skipped", "The kernel did not take these cases, so they say nothing."},
      {"not run", "The backend is unavailable here, or lacks the layer."},
      {"backend", "What was checked: a set of kernels, a result, or one layer of a model on a runtime."},
      {"layer", "The kind of layer and its type of numbers; in brackets, its contract."},
      {"contract",
       "The precision that a kernel promises, such as float32 or tf32. Bounds are derived from it."},
      {"case", "One set of inputs. D is the layer's width, and lengths are those of its sequences."},
      {"cases", "How many sets of inputs were run. Ordinary ones have no extreme values."},
      {"forward", "Verdicts on the outputs, one for each case."},
      {"backward", "Verdicts on the gradients, one for each case."},
      {"verdicts", "Pass, fail, suspect or inconclusive: one for each case that has this tensor."},
      {"pass", "Every element lies within its bound, and that bound is narrow enough to mean something."},
      {"fail", "An element lies outside its bound."},
      {"suspect", "Inside the worst-case bound, but further off than rounding is likely to go."},
      {"inconclusive", "The case may overflow, or amplifies rounding too much, so it says nothing."},
      {"bound",
       "How far a correct kernel can be from the exact value. The step-anchored bound judges each step from "
       "the kernel's own previous outputs. The sensitivity bound follows rounding through all steps, to "
       "first order."},
      {"bounds", "How often the sensitivity bound decided, which is the weaker proof."},
      {"error/bound", "The worst error as a share of its bound. Above 1 is a failure."},
      {"at", "Where the worst element lies. Steps count in the order of computation."},
      {"resolution",
       "The smallest relative error that would have shown, from the sharpest case to the coarsest."},
      {"end-to-end error",
       "The largest distance from a more precise run, over the tensor's largest value. It decides nothing."},
      {"property", "A rule that every correct kernel keeps."},
      {"held", "In how many cases the property was tested and kept."},
      {"broken", "In how many cases it was not kept."},
      {"classes", "The kinds of case that were covered, by family: widths, layouts, values and so on."},
      {"family", "What the classes of a group differ in, such as the width or the layout of the batch."},
      {"bits",
       "Whether other ways of calling gave the very same bits. A difference fails only if sameness was "
       "declared."},
      {"code path", "The version or variant of the kernel that ran."},
      {"diagnosis", "A cause that fits the failure. In square brackets is its id, which a waiver can name."},
      {"site", "The tensor or the equation at fault."},
      {"also breaks", "Further properties that the same cause breaks."},
      {"replay", "The command that shows the failure again."},
      {"not covered", "What the verdict does not vouch for."},
  };
  return terms;
}

std::string meaning_of(std::string_view term) {
  for (const auto& [known, meaning] : glossary()) {
    if (known == term) return meaning;
  }
  const auto property = property_names().find(std::string(term));
  return property == property_names().end() ? "" : property->second;
}

}  // namespace seqparity
