/* After train.py: cc -I. main.c dew_point.c small.c -lm */
#include <stdio.h>

#include "dew_point.h"
#include "small.h"

int main(void) {
    dew_point_input air[DEW_POINT_INPUTS] = {25, 60};
    dew_point_output dew_point;
    dew_point_predict(air, &dew_point);
    printf("%.2f\n", dew_point);

    int32_t whole_air[SMALL_INPUTS] = {25, 60}, fixed;
    const int decimals[] = SMALL_OUTPUT_DECIMALS;
    small_predict_int(whole_air, &fixed);
    printf("%lde%d\n", (long)fixed, -decimals[0]);
}
