/* After train.py: cc -I. main.c dew_point.c -lm */
#include <stdio.h>

#include "dew_point.h"

int main(void) {
    dew_point_input air[DEW_POINT_INPUTS] = {25, 60};
    dew_point_output dew_point;
    dew_point_predict(air, &dew_point);
    printf("%.2f\n", dew_point);
}
