#include <algorithm>

#include "cases/network_pass.h"
#include "core/text.h"
#include "layers/all.h"
#include "selftest/kernels/catalog.h"

namespace seqparity::selftest {

// Networks whose single layers are right.

namespace {

using PartBody = std::function<void(const Part&, Pass&)>;

/// `each` runs every part.
void run_parts(Pass& whole, const PartBody& each) {
  if (!whole.call.layer->is_network()) return whole.run();
  run_network(whole.call, whole.backward, [&](const Part& part, const Call& call) {
    Pass pass(call, whole.backward);
    each(part, pass);
  });
}

Body for_each_part(const PartBody& each) {
  return [each](Pass& whole) { run_parts(whole, each); };
}

/// Each part uses the buffers of the part slot(it, the network) for these states.
Body with_states_of(std::vector<std::string> states, int (*slot)(int, const Layer&)) {
  return [states = std::move(states), slot](Pass& pass) {
    const Layer& network = *pass.call.layer;
    const auto given = pass.call.tensors;
    for (const std::string& state : states) {
      for (int part = 0; part < std::ssize(network.parts); ++part) {
        const auto own = pass.call.tensors.find(state + network.parts[part].suffix);
        const auto other = given.find(state + network.parts[slot(part, network)].suffix);
        if (own != pass.call.tensors.end() && other != given.end()) own->second = other->second;
      }
    }
    pass.run();
  };
}

int other_direction(int part, const Layer& network) { return part ^ (network.sides() - 1); }
int from_the_top(int part, const Layer& network) {
  return (network.depth() - 1 - part / network.sides()) * network.sides() + part % network.sides();
}
int by_direction(int part, const Layer& network) {
  return part % network.sides() * network.depth() + part / network.sides();
}
int of_first_layer(int part, const Layer& network) { return part % network.sides(); }

void swap_columns(Pass& pass, std::string_view name) {
  pass.remap(name, [columns = pass[name].columns()](Index row, Index column) {
    return row * columns + (column + columns / 2) % columns;
  });
}

void add_up_halves(const Matrix<float>& rows) {
  const Index half = rows.columns() / 2;
  for (Index at = 0; at < rows.rows() * half; ++at) {
    float* first = rows.data() + at / half * rows.columns() + at % half;
    first[half] = first[0] += first[half];
  }
}

void add_state_faults(Faults faults) {
  faults
      .add("final-directions-swapped", gru_layer(), "h_n has the reverse direction first",
           "state_directions_swapped", with_states_of({"final_hidden", "grad_final_hidden"}, other_direction))
      .stacks();
  faults
      .add("initial-directions-swapped", lstm_layer(),
           "Reads each direction's initial states from the other's place", "state_directions_swapped",
           with_states_of({"h0", "c0", "grad_h0", "grad_c0"}, other_direction))
      .stacks();
  faults
      .add("final-cells-from-the-top", lstm_layer(), "c_n has the last layer first", "state_layers_swapped",
           with_states_of({"final_cell", "grad_final_cell"}, from_the_top))
      .stacks();
  faults
      .add("initial-layers-swapped", rnn_layer(), "Reads h_0 from the last layer to the first",
           "state_layers_swapped", with_states_of({"h0", "grad_h0"}, from_the_top))
      .stacks();
  faults
      .add("states-by-direction", gru_layer(), "Views the states as [directions, layers]",
           "state_by_direction",
           with_states_of({"h0", "grad_h0", "final_hidden", "grad_final_hidden"}, by_direction))
      .stacks();
  faults
      .add("first-state-for-all-layers", lstm_layer(), "Every layer starts from the first one's state",
           "state_shared", with_states_of({"h0", "c0"}, of_first_layer))
      .stacks();
  faults
      .add("last-state-for-all-layers", gru_layer(), "h_n repeats the last layer's state", "state_shared",
           [](Pass& pass) {
             pass.run();
             const Layer& network = *pass.call.layer;
             for (const Part& part : network.parts) {
               const Matrix<float> last =
                   pass.result("final_hidden" +
                               network.parts[(network.depth() - 1) * network.sides() + part.side].suffix);
               const Matrix<float> own = pass.result("final_hidden" + part.suffix);
               if (own.size() == last.size() && own.data() != last.data())
                 std::copy_n(last.data(), last.size(), own.data());
             }
           })
      .stacks();
}

void add_row_faults(Faults faults) {
  faults
      .add("output-halves-swapped", gru_layer(), "The output has the reverse direction first",
           "halves_swapped",
           [](Pass& pass) {
             for (const char* name : {"hidden", "grad_hidden"}) {
               if (pass.call.attributes.bidirectional) swap_columns(pass, name);
             }
             pass.run();
           })
      .stacks();
  faults
      .add("output-halves-summed", rnn_layer(), "Adds the two directions up", "halves_summed",
           [](Pass& pass) {
             pass.run();
             if (pass.call.attributes.bidirectional) add_up_halves(pass.result("hidden"));
           })
      .stacks();
  faults
      .add("inner-halves-swapped", lstm_layer(), "Hands the directions up in the wrong order",
           "halves_swapped",
           [](Pass& whole) {
             run_parts(whole, [&](const Part& part, Pass& pass) {
               for (const char* name : {"input", "grad_input"}) {
                 if (part.layer > 0 && whole.call.attributes.bidirectional) swap_columns(pass, name);
               }
               pass.run();
             });
           })
      .stacks();
  faults
      .add("inner-halves-summed", gru_layer(), "Hands up the sum of the directions", "halves_summed",
           [](Pass& whole) {
             run_parts(whole, [&](const Part& part, Pass& pass) {
               if (part.layer > 0 && whole.call.attributes.bidirectional) add_up_halves(pass.copy("input"));
               pass.run();
             });
           })
      .stacks();
  faults
      .add("inner-reverse-runs-forward", lstm_layer(), "Only the first layer's second direction is reversed",
           "", for_each_part([](const Part& part, Pass& pass) {
             if (part.layer > 0 && part.side > 0) pass.call.attributes.reverse = false;
             pass.run();
           }))
      .stacks();
  faults
      .add("third-layer-lacks-bias", gru_layer(), "Finds no bias from the third layer on",
           "ignored:bias_l2, ignored:bias_l2_reverse", for_each_part([](const Part& part, Pass& pass) {
             if (part.layer > 1) pass.drop("bias");
             pass.run();
           }))
      .stacks();
}

void add_gradient_stops(Faults faults) {
  const auto losing_input_gradient = [](bool (*where)(const Part&)) {
    return for_each_part([where](const Part& part, Pass& pass) {
      if (where(part)) pass.drop("grad_input");
      pass.run();
    });
  };
  faults
      .add("gradient-stops-at-a-layer", lstm_layer(), "Detaches the second layer's input", "gradient_stops",
           losing_input_gradient([](const Part& part) { return part.layer == 1; }))
      .stacks();
  faults
      .add("reverse-gradient-not-passed", gru_layer(),
           "An inner layer's reverse direction hands no gradient down", "",
           losing_input_gradient([](const Part& part) { return part.layer > 0 && part.side > 0; }))
      .stacks();
}

/// Drops every other element, by a fixed pattern.
void drop_some(const Matrix<float>& rows, double rate) {
  for (Index at = 0; at < rows.size(); ++at)
    rows.data()[at] *= at * 7 % 5 < 2 ? 0 : static_cast<float>(1 / (1 - rate));
}

Body with_dropout(bool in_inference, bool in_backward) {
  return [=](Pass& whole) {
    const std::optional<double> rate = whole.call.attributes.dropout;
    run_parts(whole, [&](const Part& part, Pass& pass) {
      const bool drops = rate && part.layer > 0 && (in_inference || pass.call.saved != nullptr);
      if (drops) drop_some(pass.copy("input"), *rate);
      pass.run();
      if (drops && in_backward) drop_some(pass.result("grad_input"), *rate);
    });
  };
}

}  // namespace

Body dropping_rightly() { return with_dropout(false, true); }

void add_wiring_faults(std::vector<SelftestKernel>& list) {
  add_state_faults({list, "Wiring"});
  add_row_faults({list, "Wiring"});
  add_gradient_stops({list, "Wiring"});
  Faults faults(list, "Dropout");
  faults
      .add("dropout-not-in-backward", lstm_layer(), "The gradient passes as if nothing had been dropped",
           "dropout_gradient", with_dropout(false, false))
      .stacks(true);
  faults
      .add("dropout-in-inference", gru_layer(), "Drops values in inference too", "dropout_in_inference",
           with_dropout(true, true))
      .stacks(true);
}

}  // namespace seqparity::selftest
